#!/bin/bash
{% import "directives.sh" as directives with context %}
#SBATCH --job-name={{ name }}.ocean
#SBATCH --output={{ output }}
#SBATCH --open-mode=append
#SBATCH --ntasks={{ tasks }}
{% if side.nodes %}
#SBATCH --nodes={{ side.nodes }}
{% endif %}
{{ directives.slurm(side) }}
{% include "environment.sh" %}
exec {{ command }}

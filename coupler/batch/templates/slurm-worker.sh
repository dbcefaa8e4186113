#!/bin/bash
{% import "directives.sh" as directives with context %}
#SBATCH --job-name={{ name }}.worker
#SBATCH --output={{ output }}
#SBATCH --open-mode=append
#SBATCH --no-requeue
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task={{ side.cpus }}
{% if side.gpus %}
#SBATCH --gres=gpu:1
{% endif %}
{{ directives.slurm(side) }}
{% include "worker-body.sh" %}

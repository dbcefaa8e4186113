#!/bin/bash
{% import "directives.sh" as directives with context %}
{% set workers = worker_scripts | length %}
#SBATCH --job-name={{ name }}
#SBATCH --output={{ output }}
#SBATCH --open-mode=append
#SBATCH --nodes=1 --ntasks={{ tasks + workers * batch.worker.cpus }}
{% if batch.worker.gpus %}
#SBATCH --gres=gpu:{{ workers }}
{% endif %}
{{ directives.slurm(batch.worker) }}
{% include "single-body.sh" %}

#!/bin/bash
{% import "directives.sh" as directives with context %}
#SBATCH --job-name={{ name }}
#SBATCH --output={{ output }}
#SBATCH --open-mode=append
#SBATCH --ntasks={{ tasks }}
{% if side.nodes %}
#SBATCH --nodes={{ side.nodes }}
{% endif %}
{{ directives.slurm(side) }}
{% for script in worker_scripts %}
#SBATCH hetjob
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task={{ batch.worker.cpus }}
{% if batch.worker.gpus %}
#SBATCH --gres=gpu:1
{% endif %}
{{ directives.slurm(batch.worker) }}
{% endfor %}
cd {{ folder | quote }}
rm -f {{ output.parent }}/*.ended  # of an earlier start, if this job was requeued
{% for script in worker_scripts %}
( srun --het-group={{ loop.index }} --cpus-per-task={{ batch.worker.cpus }} bash {{ script }} >> {{ worker_outputs[loop.index0] }} 2>&1; touch {{ script.with_suffix(".ended") }} ) &
{% endfor %}
{% include "environment.sh" %}
exec {{ command }}

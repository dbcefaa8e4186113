set -e
cd {{ folder | quote }}
{% if batch.scheduler == "pbs" %}
[ ! -e {{ environment_file }} ] || source {{ environment_file }}  # the variables of `seamline submit`
{% endif %}
{% if batch.scheduler == "slurm" and members > 1 %}
# By default one member's srun step reserves all of the job's CPUs and GPUs, and the others wait.
export SLURM_EXACT=1 SLURM_GRES=none
{% endif %}
{% if side.modules %}
module purge
module load {{ side.modules | map("quote") | join(" ") }}
{% endif %}
{% for file in side.source %}
source {{ file | quote }}
{% endfor %}
{% for variable, value in side.environment.items() %}
export {{ variable }}={{ value | quote }}
{% endfor %}

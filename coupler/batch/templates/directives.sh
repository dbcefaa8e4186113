{% macro slurm(side) %}
#SBATCH --time={{ time }}
{% if side.account or batch.account %}
#SBATCH --account={{ side.account or batch.account }}
{% endif %}
{% if side.partition %}
#SBATCH --partition={{ side.partition }}
{% endif %}
{% for option in side.options %}
#SBATCH {{ option }}
{% endfor %}
{% endmacro %}

{% macro pbs(side, select=none) %}
{# qsub takes the first select, and rejects one beside job-wide resources such as -l ncpus. #}
{% set options = side.options | join(" ") %}
{% if select and "select=" not in options and "ncpus=" not in options %}
#PBS -l select={{ select }}
{% endif %}
#PBS -l walltime={{ time }}
#PBS -S /bin/bash
#PBS -j oe
{% if side.account or batch.account %}
#PBS -A {{ side.account or batch.account }}
{% endif %}
{% if side.partition %}
#PBS -q {{ side.partition }}
{% endif %}
{% for option in side.options %}
#PBS {{ option }}
{% endfor %}
{% endmacro %}

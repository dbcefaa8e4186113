cd {{ folder | quote }}
rm -f {{ output.parent }}/*.ended  # of an earlier start, if this job was requeued
{% for script in worker_scripts %}
bash {{ script }} >> {{ worker_outputs[loop.index0] }} 2>&1 &
{% endfor %}
{% include "environment.sh" %}
exec {{ command }}

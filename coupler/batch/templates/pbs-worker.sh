#!/bin/bash
{% import "directives.sh" as directives with context %}
#PBS -N worker.{{ name }}
#PBS -o {{ output }}.pbs
#PBS -r n
{{ directives.pbs(side, "1:ncpus=%d" % side.cpus ~ (":ngpus=1" if side.gpus else "")) }}
exec >> {{ (folder / output) | quote }} 2>&1  # PBS delivers its own file only when the job ends
{% include "worker-body.sh" %}

#!/bin/bash
{% import "directives.sh" as directives with context %}
{% set each = (tasks / (side.nodes or 1)) | round(0, "ceil") | int %}
#PBS -N ocean.{{ name }}
#PBS -o {{ output }}.pbs
{{ directives.pbs(side, "%d:ncpus=%d:mpiprocs=%d" % (side.nodes or 1, each, each)) }}
exec >> {{ (folder / output) | quote }} 2>&1  # PBS delivers its own file only when the job ends
{% include "environment.sh" %}
exec {{ command }}

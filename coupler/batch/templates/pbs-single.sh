#!/bin/bash
{% import "directives.sh" as directives with context %}
{% set workers = worker_scripts | length %}
#PBS -N run.{{ name }}
#PBS -o {{ output }}.pbs
{% set gpus = ":ngpus=%d" % workers if batch.worker.gpus else "" %}
{{ directives.pbs(batch.worker, "1:ncpus=%d:mpiprocs=%d%s" % (tasks + workers * batch.worker.cpus, tasks, gpus)) }}
exec >> {{ (folder / output) | quote }} 2>&1  # PBS delivers its own file only when the job ends
{% include "single-body.sh" %}

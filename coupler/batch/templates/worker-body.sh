# The marker tells the ocean's job that this one has ended. Exit code 75 means that it was replaced.
marker={{ (folder / exit_note) | quote }}
trap '[ $? = 75 ] || touch "$marker"' EXIT
{% include "environment.sh" %}
{{ command }}

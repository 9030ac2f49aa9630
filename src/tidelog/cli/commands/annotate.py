from tidelog.cli.commands.label import editor

annotate = editor("annotate", "annotations", "Set or remove a resource's annotations.")

from tidelog.cli.metadata_verb import metadata_verb

annotate = metadata_verb("annotate", "annotations", "Set or remove a resource's annotations.")

from tidelog.cli.metadata_verb import metadata_verb

label = metadata_verb("label", "labels", "Set or remove a resource's labels.")

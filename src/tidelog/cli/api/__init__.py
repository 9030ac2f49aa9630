"""Ways of using the API that several verbs share."""

# What `meshwright run` does: every key at its default, which is the plain plan with nothing added.
name: meshwright
context_bytes: 1GiB
communicator_bytes: 300MiB

"""One module for each verb. Each imports JAX only when it runs, so that --help is quick."""

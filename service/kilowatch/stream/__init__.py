"""Sources, sinks, the pipeline, the worker and the embedded servers."""

"""Arrays, memory limits, back ends and the dispatch of native operations."""

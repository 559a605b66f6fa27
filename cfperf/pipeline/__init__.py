"""Read drops in chunks, solve them by several methods, and store and summarize the results.

`run.run_comparison` drives one run. A `DropReader` supplies the chunks, a `Comparison` solves
each through a `ProblemAdapter`, a `FieldSelection` picks the arrays to store, and a
`ComparisonSummary` accumulates the table and the plot. `Shards` moves the solving to workers.
"""

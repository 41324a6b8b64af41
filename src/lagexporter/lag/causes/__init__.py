"""Why a group is behind. `trace` and `membership` remember, and `decide` takes the first cause that fits."""

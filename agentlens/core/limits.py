"""How much the files that users write may hold. The command line reads this too, so it imports nothing."""

# Everything that later walks case data recurses, and Python's stack ends at about 1,000 frames.
MAX_NESTING = 100
# Memory follows the number of values and cases more than a file's size.
MAX_VALUES = 4_000_000
MAX_CASES = 500_000
MAX_ALIASED_BYTES = 256 * 2**20
# What `like` repeats is shared in memory, but each case's fingerprint reads it again.
MAX_INHERITED_BYTES = 2**30
# Providers take no larger image, and all of a suite's are held in memory.
MAX_IMAGE_BYTES = 20 * 2**20
MAX_ALL_IMAGE_BYTES = 512 * 2**20
# A process cannot be started with much more in its environment.
MAX_ENV_BYTES = 2**20
MAX_COUNT = 100_000
# For the command line, the action and the API.
MOST_SUITES = 200
MOST_REPETITIONS = 1000
MOST_CONCURRENCY = 1024

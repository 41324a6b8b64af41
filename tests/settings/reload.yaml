# The keys that came with reloading. Never edit this file.
web:
  enable-lifecycle: true

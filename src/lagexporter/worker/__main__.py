"""The child process's entry point."""

from lagexporter import lean

with lean.without("hypothesis"):  # kio imports it wherever it is installed: a third of a second, and 10 MB.
    from lagexporter.worker.child import main

    main()

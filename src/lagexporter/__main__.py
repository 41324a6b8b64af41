from lagexporter.cli.main import main

raise SystemExit(main())

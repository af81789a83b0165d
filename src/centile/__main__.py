from centile.cli import main

raise SystemExit(main())

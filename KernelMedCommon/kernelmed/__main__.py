from kernelmed.cli.main import main

raise SystemExit(main())

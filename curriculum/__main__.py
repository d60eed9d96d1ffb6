from goal_curriculum.experiments.cli import main

raise SystemExit(main())

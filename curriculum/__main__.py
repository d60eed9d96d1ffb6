"""The entry point of the `curriculum` command."""


def main() -> int:
    try:
        # Loading torch takes a second or two, long enough for a Ctrl-C.
        from goal_curriculum.experiments.cli import commands as cli
    except KeyboardInterrupt:
        return 130
    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())

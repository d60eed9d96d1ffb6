"""The rows of `progress.csv` as TensorBoard scalars."""

import shutil
from importlib.util import find_spec

from goal_curriculum.core.errors import require
from goal_curriculum.core.run_folder import ProgressRow, RunFolder

GROUPS = "learner", "generator", "share", "steps", "seconds"


def require_tensorboard() -> None:
    require(find_spec("tensorboard"), "this needs TensorBoard: pip install tensorboard")


class TensorBoardWriter:
    """It starts anew from the rows on disk, so what a resume drops is dropped here too."""

    def __init__(self, folder: RunFolder) -> None:
        from torch.utils.tensorboard import SummaryWriter

        shutil.rmtree(folder.tensorboard, ignore_errors=True)
        self._writer = SummaryWriter(folder.tensorboard)
        for row in folder.read_progress():
            self.add(row)

    def add(self, row: ProgressRow) -> None:
        for name, value in row.items():
            group, _, rest = name.partition("_")
            if value is not None and name != "steps":
                tag = f"{group}/{rest}" if rest and group in GROUPS else name
                self._writer.add_scalar(tag, value, int(row["steps"]))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

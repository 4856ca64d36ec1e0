from .results import load_result as load_result
from .results import save_result as save_result
from .study import Study as Study
from .study import load_study as load_study
from .sweep import save_sweep as save_sweep
from .sweep import sweep_study as sweep_study
from .sweep_schema import SweepSection as SweepSection
from .template import init_study as init_study

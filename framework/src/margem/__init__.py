"""Learn to predict structured things by perceptron and max-margin methods.

Names load on first use, so importing this package costs no NumPy. The public interface is the
names below and the modules `cli`, `dates`, `files`, `limits`, `sparse`, `tables` and `testing`.
"""

from typing import TYPE_CHECKING

from margem.lazy import lazy_names as lazy_names

if TYPE_CHECKING:
    from margem.arrays import Floats as Floats
    from margem.arrays import Ints as Ints
    from margem.arrays import Matrix as Matrix
    from margem.arrays import Sparse as Sparse
    from margem.arrays import stack_rows as stack_rows
    from margem.contracts.capabilities import Fact as Fact
    from margem.contracts.component import Component as Component
    from margem.contracts.component import Stored as Stored
    from margem.contracts.data import Data as Data
    from margem.contracts.data import Demo as Demo
    from margem.contracts.data import Example as Example
    from margem.contracts.features import FeatureMap as FeatureMap
    from margem.contracts.features import FeatureWrapper as FeatureWrapper
    from margem.contracts.features import LinearFeatures as LinearFeatures
    from margem.contracts.features import Wrapped as Wrapped
    from margem.contracts.fields import learned as learned
    from margem.contracts.fields import setting as setting
    from margem.contracts.fields import working as working
    from margem.contracts.kernel import Kernel as Kernel
    from margem.contracts.loss import Loss as Loss
    from margem.contracts.oracle import Oracle as Oracle
    from margem.contracts.rows import RowKernel as RowKernel
    from margem.contracts.rows import Samples as Samples
    from margem.contracts.task import Task as Task
    from margem.errors import CompositionError as CompositionError
    from margem.errors import ConvergenceWarning as ConvergenceWarning
    from margem.errors import InputError as InputError
    from margem.errors import MargemError as MargemError
    from margem.errors import ModelFileError as ModelFileError
    from margem.errors import NotSeparableError as NotSeparableError
    from margem.errors import OracleError as OracleError
    from margem.errors import PluginError as PluginError
    from margem.errors import WorkersLost as WorkersLost
    from margem.errors import require as require
    from margem.inference.decoder import Contrasts as Contrasts
    from margem.inference.decoder import Decoder as Decoder
    from margem.kernelize.features import KernelForm as KernelForm
    from margem.model.functions import from_functions as from_functions
    from margem.model.model import Model as Model
    from margem.model.model import compose as compose
    from margem.model.model import load as load
    from margem.model.shards import Shards as Shards
    from margem.numeric.cholesky import pivoted_cholesky as pivoted_cholesky
    from margem.numeric.constraints import Constraints as Constraints
    from margem.numeric.jit import compiled as compiled
    from margem.numeric.jit import prefetch as prefetch
    from margem.numeric.scaling import Moments as Moments
    from margem.numeric.scaling import Scaling as Scaling
    from margem.numeric.shuffling import shuffle as shuffle
    from margem.parallel.threads import Executor as Executor
    from margem.parallel.threads import Threads as Threads
    from margem.plugins.hookspecs import hookimpl as hookimpl
    from margem.progress import report_progress as report_progress
    from margem.registry import Registry as Registry
    from margem.training.learner import Learner as Learner
    from margem.training.learner import Report as Report
    from margem.training.problem import Problem as Problem
    from margem.training.rivals import Rival as Rival
    from margem.training.rivals import Rivals as Rivals
else:
    __all__, __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "arrays": "Floats Ints Matrix Sparse stack_rows",
            "contracts.capabilities": "Fact",
            "contracts.component": "Component Stored",
            "contracts.data": "Data Demo Example",
            "contracts.features": "FeatureMap FeatureWrapper LinearFeatures Wrapped",
            "contracts.fields": "learned setting working",
            "contracts.kernel": "Kernel",
            "contracts.loss": "Loss",
            "contracts.oracle": "Oracle",
            "contracts.rows": "RowKernel Samples",
            "contracts.task": "Task",
            "errors": "CompositionError ConvergenceWarning InputError MargemError ModelFileError"
            " NotSeparableError OracleError PluginError WorkersLost require",
            "inference.decoder": "Contrasts Decoder",
            "kernelize.features": "KernelForm",
            "model.functions": "from_functions",
            "model.model": "Model compose load",
            "model.shards": "Shards",
            "numeric.cholesky": "pivoted_cholesky",
            "numeric.constraints": "Constraints",
            "numeric.jit": "compiled prefetch",
            "numeric.scaling": "Moments Scaling",
            "numeric.shuffling": "shuffle",
            "parallel.threads": "Executor Threads",
            "plugins.hookspecs": "hookimpl",
            "progress": "report_progress",
            "registry": "Registry",
            "training.learner": "Learner Report",
            "training.problem": "Problem",
            "training.rivals": "Rival Rivals",
        },
    )

"""Learn to predict structured things by perceptron and max-margin methods.

Names load on first use, so importing this package costs no NumPy. The public interface is the
names below and the modules `cli`, `files`, `limits`, `sparse`, `tables` and `testing`.
"""

from typing import TYPE_CHECKING

from margem.lazy import lazy_names as lazy_names

if TYPE_CHECKING:
    from margem.arrays import Floats as Floats
    from margem.arrays import Ints as Ints
    from margem.arrays import Matrix as Matrix
    from margem.arrays import Sparse as Sparse
    from margem.arrays import stack_rows as stack_rows
    from margem.builtin.functions import from_functions as from_functions
    from margem.component import Component as Component
    from margem.component import Fact as Fact
    from margem.component import Stored as Stored
    from margem.component import learned as learned
    from margem.component import setting as setting
    from margem.component import working as working
    from margem.constraints import Constraints as Constraints
    from margem.errors import CompositionError as CompositionError
    from margem.errors import ConvergenceWarning as ConvergenceWarning
    from margem.errors import InputError as InputError
    from margem.errors import MargemError as MargemError
    from margem.errors import ModelFileError as ModelFileError
    from margem.errors import NotSeparableError as NotSeparableError
    from margem.errors import OracleError as OracleError
    from margem.errors import PluginError as PluginError
    from margem.errors import require as require
    from margem.executors import Executor as Executor
    from margem.executors import Threads as Threads
    from margem.features import FeatureMap as FeatureMap
    from margem.features import LinearFeatures as LinearFeatures
    from margem.hookspecs import hookimpl as hookimpl
    from margem.kernel import Kernel as Kernel
    from margem.kernel import RowKernel as RowKernel
    from margem.learner import Learner as Learner
    from margem.learner import Report as Report
    from margem.loss import Loss as Loss
    from margem.model import Model as Model
    from margem.model import compose as compose
    from margem.model import load as load
    from margem.numeric.cholesky import pivoted_cholesky as pivoted_cholesky
    from margem.numeric.jit import compiled as compiled
    from margem.numeric.jit import prefetch as prefetch
    from margem.numeric.scaling import Moments as Moments
    from margem.numeric.scaling import Scaling as Scaling
    from margem.numeric.shuffling import shuffle as shuffle
    from margem.oracle import Oracle as Oracle
    from margem.problem import Problem as Problem
    from margem.problem import Rival as Rival
    from margem.problem import Rivals as Rivals
    from margem.progress import report_progress as report_progress
    from margem.registry import Registry as Registry
    from margem.shards import Shards as Shards
    from margem.task import Data as Data
    from margem.task import Demo as Demo
    from margem.task import Example as Example
    from margem.task import Samples as Samples
    from margem.task import Task as Task
else:
    __all__, __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "arrays": "Floats Ints Matrix Sparse stack_rows",
            "builtin.functions": "from_functions",
            "numeric.jit": "compiled prefetch",
            "component": "Component Fact Stored learned setting working",
            "constraints": "Constraints",
            "errors": "CompositionError ConvergenceWarning InputError MargemError ModelFileError"
            " NotSeparableError OracleError PluginError require",
            "executors": "Executor Threads",
            "features": "FeatureMap LinearFeatures",
            "numeric.cholesky": "pivoted_cholesky",
            "numeric.scaling": "Moments Scaling",
            "numeric.shuffling": "shuffle",
            "progress": "report_progress",
            "hookspecs": "hookimpl",
            "kernel": "Kernel RowKernel",
            "learner": "Learner Report",
            "loss": "Loss",
            "model": "Model compose load",
            "oracle": "Oracle",
            "problem": "Problem Rival Rivals",
            "registry": "Registry",
            "shards": "Shards",
            "task": "Data Demo Example Samples Task",
        },
    )

"""The benchmark's fixed tasks, with the stored optimum of each instance. Nothing here loads JAX."""

from bayes_fl.utils import lazy_door

if lazy_door(__name__):
    from evaluation.suite._fingerprint import fingerprint
    from evaluation.suite._instances import Drawn, TaskInstance
    from evaluation.suite._scale import WRONG_SCALES
    from evaluation.suite._stored import BASELINES, REFERENCES, read_stored, write_stored
    from evaluation.suite._tasks import SUITE, Task, instance_with, tasks

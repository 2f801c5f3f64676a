from .methods.dbscan import DBSCAN as DBSCAN
from .methods.dwgdpc import DWGDPC as DWGDPC
from .methods.hdbscan import HDBSCAN as HDBSCAN
from .methods.mean_shift import MeanShift as MeanShift
from .model.errors import Cancelled as Cancelled
from .model.errors import InputError as InputError
from .model.settings import Settings as Settings
from .neighbours.threads import set_threads as set_threads

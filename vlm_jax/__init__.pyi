from .api import FAMILY as FAMILY
from .api import explain as explain
from .api import fit as fit
from .api import get_config as get_config
from .api import load as load
from .api import train as train
from .model import VLM as VLM

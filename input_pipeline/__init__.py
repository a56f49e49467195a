"""From a user's files to batches."""

from input_pipeline.data.batch import Batch, Example
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.schema import Schema
from input_pipeline.errors import UserError
from input_pipeline.process import tune_process
from input_pipeline.text.vocabulary import Vocabulary

__all__ = ["Batch", "Dataset", "Example", "Schema", "UserError", "Vocabulary", "tune_process"]

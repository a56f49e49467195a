"""From a user's files to batches."""

from input_pipeline.batch import Batch, Example
from input_pipeline.dataset import Dataset
from input_pipeline.errors import UserError
from input_pipeline.schema import Schema
from input_pipeline.vocabulary import Vocabulary

__all__ = ["Batch", "Dataset", "Example", "Schema", "UserError", "Vocabulary"]

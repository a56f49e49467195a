"""What columns, cells and files are called by custom. Anything else must be named with a flag."""

import re

# Heads of columns, without case, spaces or punctuation. Those for images go by preference.
FILE_HEADS = (
    *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "filepath"),
    *("image", "img", "photo", "picture", "file", "path"),
)
ID_HEADS = ("imageid", "cocoid", "imgid", "photoid")
_VAGUE_HEADS = (
    "themapskey",
    "id",
    "imgname",
    "imgpath",
    "photoname",
    "images",
    "key",
    "name",
    "imageurl",
    "url",
)
IMAGE_HEADS = (*FILE_HEADS, *ID_HEADS, *_VAGUE_HEADS)
MAY_NAME = "name|.*url|(image|img|photo|file)(name|path|no|nr|num|number|index)"
SPLIT = r"splits|set|subset|partition|datasplit|dataset|setname|column\d+"

NUMBERED = r"s?\d*"
CAPTION = f"caption{NUMBERED}"
TEXT = (
    f"(text|comment|description|sentence|raw|report|paragraph|phrase|annotation|suffix){NUMBERED}"
)
TRUTH = (
    "(ref|reference|gt|groundtruth|truth|true|real|target|gold|human|actual)"
    f"(caption|text|sentence|report)?{NUMBERED}"
)
PREDICTION = (
    ".*(predict|generated|hypothes).*|preds|"
    "(pred|hyp|gen|generation|candidate|model|output|response|res)(caption|text|sentence|output)?"
)
ANSWER = ".*(answer|response|output|completion|reply).*"
MAY_BE_CAPTION = f"{ANSWER}|alt.*|.*(caption|sentence|text|desc|title|summary).*"
PROMPT = "(user|text)?(prompt|prefix|question|instruction|query|input)(text)?"
NO_CAPTION = (
    f"{PROMPT}|tags|error.*|.*(tok|note|licen|credit|copyright|source|author|keyword|system).*|"
    "location|address|place|category|date"
)
# A record keeps its caption under one of these keys, and its own head says what that is.
INNER_TEXT = re.compile(r"\.(text|raw|caption|sentence|description|phrase)$")

# Cells.
EMPTY_CELLS = (None, "NULL", "N/A", "\\N")
MISSING_FACTS = ("null", "n/a", "#n/a", "nan", "<na>", "\\n", "-")
FORMULA_ERROR = re.compile(r"#(N/A|DIV/0!|[A-Z_]{3,12}[!?])|Err:\d{3}")
# A spreadsheet would run such a cell, so it gets an apostrophe, as does one that seems to have one.
FORMULA = r"'*\s*[=+@\uff1d\uff0b\uff0d\uff20-]"
# VizWiz's own tools leave such captions out.
REASON_OF_FLAG = {"is_rejected": "rejected captions", "is_precanned": "canned captions"}

# What cameras and phones write as every photo's description.
CAMERA_STAMP = re.compile(
    r"(?i).*digital (still )?camera|(sony|minolta) dsc|samsung( csc| camera pictures)?|dcim[\\/].*"
    r"|default|dav|[cms]of|[msn]de|sdr|hdr|rpt|ptr|edf|dig|screenshot|oplus_\d+|exif_jpeg_\w+"
)

# Files in a folder of photos.
METADATA_FILES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # Hugging Face's
TABLE_FILE = re.compile(
    r"(?i)(?!readme|licen[cs]e|~\$).*\.([ct]sv|jsonl?|ndjson|txt|xlsx|parquet)(\.gz|\.bz2|\.xz)?"
)
# Google Takeout adds this to a photo's name, and cuts the whole to a length.
TAKEOUT_ENDING, TAKEOUT_LENGTH = ".supplemental-metadata", 46

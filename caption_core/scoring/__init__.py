"""The published metrics, their significance, and the COCO server's zip."""

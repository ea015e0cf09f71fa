"""Files of any form as tables of cells."""

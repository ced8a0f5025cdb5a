"""`rllib train`. `command` declares the commands, and imports the rest only to run one."""

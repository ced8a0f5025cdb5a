import sys

from langcomm_envs.import_paths import add_working_directory_to_path


def test_working_directory_is_prepended_once(working_directory):
    original_path = list(sys.path)
    add_working_directory_to_path()
    add_working_directory_to_path()
    assert sys.path == [str(working_directory), *original_path]

"""Joining the folders of several runs into one."""

from evaluation.merge._folders import merge_folders

# @package _global_
defaults:
  - override /model: file

steps: null # rows of the table; by default all

data:
  _target_: twinstep.data.file.FileStream
  name: file
  path: null # delimited text, which may be compressed; .xlsx, .parquet, .npy, .mat or .wav
  target: null # a column's name; without a header, its position from 0
  inputs: null # such as [u1,u2]; by default the other numeric columns that are not time
  na: 0 # past values of the target
  nb: null # values of each input; by default one
  delay: null # of the inputs; by default 1 if both na and nb are given, and otherwise 0
  time: null # the column or [columns] that lags follow; by default found out; false for none
  missing: null # a number or [numbers] that stand for no value, such as -999; false for none
  sheet: null # of a workbook; by default the one that has the target
  header: null # of text: true or false, if it cannot be found out
  decimal: null # of text: point or comma, likewise
  encoding: utf-8-sig

tuned:
  ht: { lr: 0.6, mu: 0.0 }
  nlms: { lr: 0.5 }

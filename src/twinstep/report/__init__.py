"""Run folders in; claims, figures and a page out. No torch, Lightning or Hydra."""

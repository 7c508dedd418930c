"""Dream: strengthens recent memories (NREM), or blends old ones into scenes (REM)."""

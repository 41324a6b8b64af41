"""The walk behind `lagexporter check`. Main process only."""

"""Stage `report`: one page that holds every analysis and needs no network."""

"""The mathematics and wording of wandering and dreaming."""

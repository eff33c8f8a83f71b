"""From a graph of any size to small views: flow, folding, framing, scene, layout, then a drawing."""

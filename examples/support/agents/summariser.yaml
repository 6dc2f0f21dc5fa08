# It has no model, so it inherits the router's.
name: summariser
description: Sums up a ticket for the log.
instruction: Sum up the support ticket in one sentence.

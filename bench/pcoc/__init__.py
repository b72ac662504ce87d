"""The open-world episodes of Willes et al.: L-PCOC and I-PCOC against NCM and ProtoNet."""

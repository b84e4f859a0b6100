# The clips of pretrained:skills. The manual's page on skills says where the files come from.
motions:
  - {file: "generated:boxing"}
  - {file: deepmimic/humanoid3d_walk.txt, name: walk}
  - {file: deepmimic/humanoid3d_jog.txt, name: run, weight: 2.5}
  - {file: "generated:kick", weight: 2.5}
  - {file: deepmimic/humanoid3d_getup_faceup.txt}
  - {file: deepmimic/humanoid3d_getup_facedown.txt}

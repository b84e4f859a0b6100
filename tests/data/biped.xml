<!-- A 13.2 kg biped with 9 hinges. -->
<mujoco model="biped">
  <compiler angle="radian"/>
  <default>
    <joint damping="0.5" armature="0.01"/>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.62">
      <freejoint/>
      <geom name="trunk_geom" type="box" size="0.07 0.1 0.13" pos="0 0 0.1" mass="6"/>
      <body name="head" pos="0 0 0.25">
        <joint name="nod" axis="0 1 0" range="-0.6 0.6"/>
        <geom name="head_geom" type="sphere" size="0.06" pos="0 0 0.06" mass="0.8"/>
      </body>
      <body name="left_hip" pos="0 0.08 -0.06">
        <joint name="left_hip_roll" axis="1 0 0" range="-0.5 0.5"/>
        <geom name="left_hip_geom" type="sphere" size="0.025" pos="0 0 0" mass="0.4"/>
        <body name="left_thigh" pos="0 0 0">
          <joint name="left_hip_pitch" axis="0 1 0" range="-1.6 0.8"/>
          <geom name="left_thigh_geom" type="capsule" size="0.035 0.08" pos="0 0 -0.14" mass="1.4"/>
          <body name="left_shin" pos="0 0 -0.26">
            <joint name="left_knee" axis="0 1 0" range="0 2.2"/>
            <geom name="left_shin_geom" type="capsule" size="0.03 0.08" pos="0 0 -0.12" mass="1"/>
            <body name="left_foot" pos="0 0 -0.26">
              <joint name="left_ankle" axis="0 1 0" range="-0.9 0.9"/>
              <geom name="left_foot_geom" type="box" size="0.1 0.04 0.015" pos="0.02 0 -0.025" mass="0.4"/>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip" pos="0 -0.08 -0.06">
        <joint name="right_hip_roll" axis="1 0 0" range="-0.5 0.5"/>
        <geom name="right_hip_geom" type="sphere" size="0.025" pos="0 0 0" mass="0.4"/>
        <body name="right_thigh" pos="0 0 0">
          <joint name="right_hip_pitch" axis="0 1 0" range="-1.6 0.8"/>
          <geom name="right_thigh_geom" type="capsule" size="0.035 0.08" pos="0 0 -0.14" mass="1.4"/>
          <body name="right_shin" pos="0 0 -0.26">
            <joint name="right_knee" axis="0 1 0" range="0 2.2"/>
            <geom name="right_shin_geom" type="capsule" size="0.03 0.08" pos="0 0 -0.12" mass="1"/>
            <body name="right_foot" pos="0 0 -0.26">
              <joint name="right_ankle" axis="0 1 0" range="-0.9 0.9"/>
              <geom name="right_foot_geom" type="box" size="0.1 0.04 0.015" pos="0.02 0 -0.025" mass="0.4"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="nod" gear="5" ctrlrange="-1 1"/>
    <motor joint="left_hip_roll" gear="40" ctrlrange="-1 1"/>
    <motor joint="left_hip_pitch" gear="60" ctrlrange="-1 1"/>
    <motor joint="left_knee" gear="60" ctrlrange="-1 1"/>
    <motor joint="left_ankle" gear="30" ctrlrange="-1 1"/>
    <motor joint="right_hip_roll" gear="40" ctrlrange="-1 1"/>
    <motor joint="right_hip_pitch" gear="60" ctrlrange="-1 1"/>
    <motor joint="right_knee" gear="60" ctrlrange="-1 1"/>
    <motor joint="right_ankle" gear="30" ctrlrange="-1 1"/>
  </actuator>
</mujoco>

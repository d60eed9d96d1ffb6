<mujoco model="arm">
  <!-- Seven joints with a PR2's proportions. A task mounts its tool and adds its fixture. -->
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="Euler" gravity="0 0 0" iterations="20">
    <flag island="disable"/>
  </option>
  <default>
    <joint armature="0.04" damping="0.1"/>
    <geom type="capsule" contype="0" conaffinity="0" condim="1" margin="0.001" rgba="0.7 0.72 0.75 1"/>
    <motor ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <body name="column" pos="0 -0.188 0">
      <joint name="shoulder_pan" axis="0 0 1" range="-2.2854 1.7146" damping="10"/>
      <geom fromto="0 0 -0.4 0 0 0.2" size="0.1"/>
      <body name="shoulder" pos="0.1 0 0">
        <joint name="shoulder_lift" axis="0 1 0" range="-0.5236 1.3963" damping="10"/>
        <geom fromto="0 -0.1 0 0 0.1 0" size="0.1"/>
        <body name="upper_arm">
          <joint name="upper_arm_roll" axis="1 0 0" range="-3.9 0.8"/>
          <geom fromto="-0.1 0 0 0.1 0 0" size="0.02"/>
          <!-- The two long links hit the fixture. The arm does not collide with itself. -->
          <geom name="upper_arm" fromto="0 0 0 0.4 0 0" size="0.06" contype="1"/>
          <body name="elbow" pos="0.4 0 0">
            <joint name="elbow_flex" axis="0 1 0" range="-2.3213 0" damping="1"/>
            <geom fromto="0 -0.02 0 0 0.02 0" size="0.06"/>
            <body name="forearm">
              <joint name="forearm_roll" axis="1 0 0" range="-3.15 3.15"/>
              <geom fromto="-0.1 0 0 0.1 0 0" size="0.02"/>
              <geom name="forearm" fromto="0 0 0 0.321 0 0" size="0.05" contype="1"/>
              <body name="wrist" pos="0.321 0 0">
                <joint name="wrist_flex" axis="0 1 0" range="-2.094 0"/>
                <geom fromto="0 -0.02 0 0 0.02 0" size="0.01"/>
                <body name="palm">
                  <joint name="wrist_roll" axis="1 0 0" range="-3.15 3.15"/>
                  <geom fromto="-0.02 0 0 0.02 0 0" size="0.01"/>
                  <geom fromto="0.05 0 -0.02 0.05 0 0.02" size="0.05"/>
                  <frame name="mount" pos="0.18 0 0"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder_pan"/>
    <motor joint="shoulder_lift"/>
    <motor joint="upper_arm_roll"/>
    <motor joint="elbow_flex"/>
    <motor joint="forearm_roll"/>
    <motor joint="wrist_flex"/>
    <motor joint="wrist_roll"/>
  </actuator>
</mujoco>
